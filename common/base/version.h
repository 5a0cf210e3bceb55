#ifndef HEADLIGHT_BASE_VERSION_H
#define HEADLIGHT_BASE_VERSION_H

#define HEADLIGHT_VERSION "0.1.0"

/* Of weights files and run folders. Raise it only together with a tested way to open old ones. */
#define FORMAT_VERSION 1

#endif
