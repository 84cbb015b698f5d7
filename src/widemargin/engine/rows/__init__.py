"""The input as the engine reads it: views, scans, centring and scaling."""
