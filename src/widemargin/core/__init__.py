"""What every layer uses: arrays, settings, checks of input, limits and resources."""
