"""The networks and images that the choices of the MobileNet programs stand for."""
