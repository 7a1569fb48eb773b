"""Spends its time in BLAS and LAPACK, on several threads."""

import threading

import numpy

matrix = numpy.random.default_rng(1).random((700, 700))


def repeat(job):
    while True:
        job(matrix)


for job in (numpy.linalg.inv, numpy.linalg.svd, numpy.fft.fft2):
    threading.Thread(target=repeat, args=(job,), daemon=True).start()
print("busy", flush=True)
repeat(lambda square: square @ square)
