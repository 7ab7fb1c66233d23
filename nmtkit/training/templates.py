"""The template of each direction that a run trains, and the tags that tell the directions apart."""

from collections.abc import Sequence

from nmtkit.data.dataset.mixture import LanguagePair, Mixture
from nmtkit.store.directions import Direction, Directions
from nmtkit.vocab import Vocabulary


def _tags(data: Mixture) -> dict[str, str]:
    """With several target languages, the tag of each, such as <2de>. It goes before the source."""
    tags = {target: f"<2{target}>" for _, target in data.directions}
    return tags if len(tags) > 1 else {}


def new_vocabulary(data: Mixture) -> Vocabulary:
    return data.vocabulary.with_reserved(list(_tags(data).values()))


def new_directions(data: Mixture, vocabulary: Vocabulary) -> list[Direction]:
    tags = _tags(data)
    directions = []
    for source, target in data.directions:
        template = vocabulary[target].template
        if tags:
            template = template._replace(source_prefix=(vocabulary[source].reserved_id(tags[target]),))
        directions.append(Direction(source, target, template))
    return directions


def inherited_directions(offered: Directions, pairs: Sequence[LanguagePair]) -> list[Direction]:
    """The directions with the templates of a model that is fine-tuned. Its only one suits any one pair."""
    if offered.default and len(pairs) == 1:
        return [Direction(*pairs[0], offered.default.template)]
    return [
        Direction(source, target, offered.choose(f"{source}-{target}").template) for source, target in pairs
    ]
