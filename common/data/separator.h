/* What separates the cells of a file of names. An id holds no space or comma, so any of them may
 * separate ids. A name may hold them, and then only one of them separates. */
#ifndef HEADLIGHT_DATA_SEPARATOR_H
#define HEADLIGHT_DATA_SEPARATOR_H

#include "common/data/builder.h"
#include "common/data/cells.h"

/* What the user chose; for SEPARATOR_AUTO and SEPARATOR_ANY, that any may separate. */
Dialect dialect_of(Separator separator);

/* Where it makes no difference, any may separate. Where it does, a file's ending may settle it, and
 * otherwise the user is asked. */
bool dialect_find(Builder *builder, Bytes text, Dialect *dialect, Error *err);

#endif
