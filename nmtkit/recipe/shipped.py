"""The recipes that come with nmtkit."""

from pathlib import Path


def shipped_recipes() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel has them inside the package, and a checkout beside it.
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
