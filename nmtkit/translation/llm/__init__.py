"""Translating with a large language model, through a server that speaks OpenAI's protocol."""
