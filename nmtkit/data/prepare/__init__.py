"""The stages that turn parallel text into a prepared folder."""
