"""Undistort raw frames, and rectify stereo pairs."""
