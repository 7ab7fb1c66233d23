from typing import Annotated

from typer import Option

from nmtkit.cli.common import Device, Encoding, ModelPath, Threads, print_lines


def translate(
    model: ModelPath = None,
    beam: Annotated[
        int | None, Option(metavar="N", help="The beam's width. By default the model's, usually 4.")
    ] = None,
    length_penalty: Annotated[
        float | None, Option(metavar="ALPHA", help="The length penalty. By default the model's, usually 0.6.")
    ] = None,
    batch_tokens: Annotated[int | None, Option(min=1, metavar="N", help="Source tokens in a batch.")] = None,
    precision: Annotated[
        str, Option(metavar="P", help="fp32, bf16, fp16, or auto for the device's fastest.")
    ] = "fp32",
    workers: Annotated[
        int, Option(min=1, metavar="N", help="Processes to spread the input over, one a GPU.")
    ] = 1,
    device: Device = None,
    threads: Threads = None,
    encoding: Encoding = None,
) -> None:
    """Translate standard input to standard output, a line for a line."""
    from nmtkit.checkpoint.locate import find_model

    folder = find_model(model)

    from nmtkit.nn.device import count_workers
    from nmtkit.text.lines import STDIN, read_blocks
    from nmtkit.translator_pool import Job, translate_stream

    job = Job(folder, device, precision, threads, beam, length_penalty, batch_tokens)
    for translations in translate_stream(job, read_blocks(STDIN, encoding), count_workers(workers, device)):
        print_lines(translations)
