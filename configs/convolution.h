#pragma once

#define TAPS 9

#define PASTE(left, right) left##right
#define JOIN(left, right) PASTE(left, right)

#if WIDTH == 1
typedef float pixels;
#define LOAD(from) (*(from))
#define STORE(value, to) (*(to) = (value))
#else
typedef JOIN(float, WIDTH) pixels;
#define LOAD(from) JOIN(vload, WIDTH)(0, from)
#define STORE(value, to) JOIN(vstore, WIDTH)(value, 0, to)
#endif
