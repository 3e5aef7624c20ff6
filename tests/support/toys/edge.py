"""The device side of the toy data source."""

import numpy as np


class Preparer:
    def __init__(self, settings):
        pass

    def prepare(self, raw):
        return raw, None

    def read(self, path):
        return [(path, np.load(path))]
