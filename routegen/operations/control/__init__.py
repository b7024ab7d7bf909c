"""The controller of a running fabric. It decides for both `serve` and `watch`, and knows neither's way to OpenSM."""
