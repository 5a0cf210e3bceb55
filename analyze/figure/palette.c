#include "analyze/figure/palette.h"

#include <math.h>

/* No two light colours may be equal: the page knows an ink by its light colour. */
static const struct {
    const char *name;
    unsigned light, dark;
} NAMED[INK_ORDERED] = {
    {"text", 0x1b2430, 0xe4e8ee},  {"muted", 0x5c6775, 0x9aa5b4},  {"axis", 0xa9b1bc, 0x566170},
    {"grid", 0xe5e8ec, 0x2a313b},  {"panel", 0xf6f7f9, 0x1b2028},  {"paper", 0xffffff, 0x13171d},
    {"blue", 0x0072b2, 0x4ba6e8},  {"orange", 0xe08e00, 0xf0ad33}, {"green", 0x009468, 0x2fc496},
    {"pink", 0xc4679b, 0xe094c0},  {"sky", 0x56b4e9, 0xa5dcfa},    {"red", 0xd1500a, 0xf07c3e},
    {"olive", 0x9a9018, 0xe0d655}, {"slate", 0x414b59, 0xbcc5d1},
};

/* [dark][positive]: evenly spaced from zero outwards, and steadily further from the paper in
 * lightness, so that size can be read without hue. */
enum { RAMP_STOPS = 5 };
static const unsigned STOPS[2][2][RAMP_STOPS] = {
    {{0xf3f4f6, 0xf9cdb0, 0xec8b5c, 0xc4451f, 0x7a1a0c},
     {0xf3f4f6, 0xb7d7ec, 0x62a6d4, 0x226db3, 0x0a3470}},
    {{0x1e242d, 0x5c2f26, 0xa84a28, 0xe8834a, 0xffd0a8},
     {0x1e242d, 0x1f436b, 0x2a74b5, 0x62b0e8, 0xcdeaff}},
};

/* [dark]. Each end stands out from its paper. */
static const unsigned ORDERED_STOPS[2][RAMP_STOPS] = {
    {0x3d0f63, 0x35509b, 0x1b8a93, 0x55b457, 0xe3b912},
    {0x8455c9, 0x5585dd, 0x2fb3bb, 0x7ad673, 0xfbe44d},
};

Ink ordered_ink(double share) {
    return (Ink)(INK_ORDERED + lround((N_ORDERED_INKS - 1) * fmax(0, fmin(1, share))));
}

Ink shade_ink(double share) {
    return ramp_ink((2 + (RAMP_STEPS - 2) * fmax(0, share)) / RAMP_STEPS);
}

Ink ramp_ink(double share) {
    return (Ink)(INK_ZERO + lround((double)RAMP_STEPS * fmax(-1, fmin(1, share))));
}

static unsigned blend(const unsigned *stops, int level, int last) {
    double place = fabs((double)level) * (RAMP_STOPS - 1) / last;
    int below = (int)fmin(place, RAMP_STOPS - 2);
    unsigned colour = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double from = stops[below] >> shift & 0xff, to = stops[below + 1] >> shift & 0xff;
        colour |= (unsigned)lround(from + (to - from) * (place - below)) << shift;
    }
    return colour;
}

Phrase ink_colour(Ink ink, bool dark) {
    int level = (int)ink - INK_ZERO;
    unsigned colour = ink >= INK_RAMP ? blend(STOPS[dark][level > 0], level, RAMP_STEPS)
                      : ink >= INK_ORDERED
                          ? blend(ORDERED_STOPS[dark], (int)ink - INK_ORDERED, N_ORDERED_INKS - 1)
                      : dark ? NAMED[ink].dark
                             : NAMED[ink].light;
    return phrase_format("#%06x", colour);
}

static const char *variable(Arena *arena, Ink ink) {
    if (ink < INK_ORDERED) return arena_format(arena, "--%s", NAMED[ink].name);
    return ink < INK_RAMP ? arena_format(arena, "--ordered%d", (int)ink - INK_ORDERED)
                          : arena_format(arena, "--ramp%d", (int)ink - INK_ZERO);
}

static void define_variables(Text *css, bool dark) {
    for (Ink ink = 0; ink < N_INKS; ink++)
        text_printf(css, "%s:%s;", variable(css->arena, ink), ink_colour(ink, dark).text);
}

void palette_css(Text *css) {
    text_printf(css, ":root{--ramp-steps:%d;", RAMP_STEPS);
    define_variables(css, false);
    text_puts(css, "}\n@media screen{:root[data-theme=dark]{");
    define_variables(css, true);
    text_puts(css, "}}\n");
    for (Ink ink = 0; ink < N_INKS; ink++) {
        const char *name = variable(css->arena, ink);
        Phrase light = ink_colour(ink, false);
        text_printf(css, "[fill=\"%s\"]{fill:var(%s)}", light.text, name);
        if (ink < INK_RAMP) text_printf(css, "[stroke=\"%s\"]{stroke:var(%s)}", light.text, name);
    }
}
