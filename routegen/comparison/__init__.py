"""Routings of one fabric, judged and measured alike."""
