import time

STARTED = time.time()  # before any stage's code is imported
