"""Labelled photographs and the training samples made from them."""
