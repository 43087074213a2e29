"""Layers, fields and files from outside BVLC Caffe."""
