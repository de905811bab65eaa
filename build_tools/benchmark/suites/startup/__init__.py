"""What a user waits for, each as a whole process, on a CPU bundle of the 25M model's sizes."""
