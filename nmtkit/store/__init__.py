"""The folders that nmtkit writes: their formats, their documents, and models as specs and arrays."""
