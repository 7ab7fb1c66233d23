"""Reading parallel text, glossaries, treebanks and word vectors."""
