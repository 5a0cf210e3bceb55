#ifndef HEADLIGHT_BASE_VERSION_H
#define HEADLIGHT_BASE_VERSION_H

#define HEADLIGHT_VERSION "0.2.0"

/* Raise these only together with a tested way to open old files. */
#define FORMAT_VERSION 1 /* of run folders and sweeps */
#define NEWEST_FORMAT 2  /* of a weights file, which is written in the oldest that holds it */

#endif
