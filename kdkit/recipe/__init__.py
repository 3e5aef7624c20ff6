"""From YAML text to a checked `Recipe`: `document` reads, `validation` checks, `model` is the result."""
