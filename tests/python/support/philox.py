"""Philox written from its paper, and the words that docs/updates.md draws from it."""

import numpy as np

WORD = 2**32 - 1


def philox(counter, key):
    a, b, c, d = (np.asarray(word, np.uint64) for word in counter)
    low, high = key
    for _ in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        (e, f), (g, h) = (divmod(product, np.uint64(2**32)) for product in (second, first))
        a, b, c, d = e ^ b ^ np.uint64(low), f, g ^ d ^ np.uint64(high), h
        low, high = (low + 0x9E3779B9) & WORD, (high + 0xBB67AE85) & WORD
    return a, b, c, d


def drawn_bits(seed, counter, member, index, draw):
    """The first two words, as the high and low half of one."""
    seed, counter = seed % 2**64, counter % 2**64
    key = philox([counter & WORD, counter >> 32, member, 0], [seed & WORD, seed >> 32])
    words = philox([index, 0, draw, key[2]], [int(key[0]), int(key[1])])
    return words[0] << np.uint64(32) | words[1]
