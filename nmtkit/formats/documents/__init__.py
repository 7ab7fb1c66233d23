"""The formats of prose: plain text, subtitles, HTML, Markdown and Word."""
