"""The formats of prose that are text files: plain text, subtitles, HTML and Markdown."""
