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


def rounding_noise(seed, counter, member, index, name):
    """The word of docs/numerics.md, for indices below 2^32."""
    seed, counter = seed % 2**64, counter % 2**64
    key = philox([counter & WORD, counter >> 32, member, 0], [seed & WORD, seed >> 32])
    x = (np.asarray(index, np.uint64) + key[0]) & WORD
    x = (x ^ x >> 16) * 0x7FEB352D & WORD
    x = ((x ^ x >> 15) + key[3] + name * 0x9E3779B9 & WORD) * 0x846CA68B & WORD
    return (x ^ x >> 16) * 0xC2B2AE35 & WORD
