"""What asks the operating system or a driver."""
