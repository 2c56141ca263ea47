"""Labelled images: MNIST, Fashion-MNIST and the files that users bring."""
