"""OpenVINO as a runtime for ckflow. Every run imports this file, so it imports nothing."""
