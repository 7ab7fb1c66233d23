"""The names that shell completion offers. Typer keeps those that start with what has been typed."""


def recipe_names() -> list[str]:
    from nmtkit.recipe.shipped import shipped_recipes

    return list(shipped_recipes())


def corpus_names() -> list[str]:
    from nmtkit.data.corpora.catalog import CORPORA

    return list(CORPORA)
