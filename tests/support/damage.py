import random


def damaged(texts):
    """Each JSON text with every character left out, and with others put in."""
    chance, signs = random.Random(1), [*',:"{}[]\\0-.eu ', "\t", "\n", "\v", "\f", "\0", "\x1f", "null", ',"x":1']
    for text in texts:
        for at in range(len(text) + 1):
            yield text[:at] + text[at + 1 :]
            yield from (text[:at] + sign + text[at:] for sign in signs)
            yield text[:at] + chance.choice(signs) + text[at + 1 :]
