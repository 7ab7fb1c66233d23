"""What both APIs need of HTTP: fields, errors, keys and the check of a request's site."""
