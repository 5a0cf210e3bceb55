#include "analyze/measure/probe_site.h"

#include <strings.h>

#include "analyze/linalg/matrix.h"
#include "common/base/words.h"

void sites_add(Arena *arena, Sites *sites, Site site) {
    Site *items = arena_grow(arena, sites->items, sites->count, &sites->capacity, sizeof site);
    if (!items) return;
    items[sites->count++] = site;
    sites->items = items;
}

static Site of_layer(Arena *arena, const ModelSpec *spec, int layer, const char *hook,
                     SiteKind kind, int depth) {
    return (Site){arena_format(arena, "blocks.%d.%s", layer, hook), kind, depth, spec->d_model};
}

static Sites usual_sites(Arena *arena, const ModelSpec *spec) {
    Sites sites = {0};
    sites_add(arena, &sites, of_layer(arena, spec, 0, "hook_resid_pre", SITE_STREAM, 0));
    for (int l = 0; l < spec->n_layers; l++)
        sites_add(arena, &sites, of_layer(arena, spec, l, "hook_resid_post", SITE_STREAM, l + 1));
    if (spec->normalization != NORM_NONE)
        sites_add(
            arena, &sites,
            (Site){"ln_final.hook_normalized", SITE_NORMALIZED, spec->n_layers, spec->d_model});
    return sites;
}

static Sites all_sites(Arena *arena, const Model *model) {
    const ModelSpec *spec = &model->spec;
    Sites sites = usual_sites(arena, spec);
    for (int l = 1; l < spec->n_layers; l++)
        sites_add(arena, &sites, of_layer(arena, spec, l, "hook_resid_pre", SITE_STREAM, l));
    for (int l = 0; spec->normalization != NORM_NONE && l < spec->n_layers; l++)
        sites_add(arena, &sites,
                  of_layer(arena, spec, l, "ln1.hook_normalized", SITE_NORMALIZED, l));
    for (int h = 0; h < model->total_heads; h++)
        sites_add(arena, &sites, (Site){model->heads[h].name, SITE_HEAD, h, spec->d_model});
    sites_add(arena, &sites,
              (Site){"streams", SITE_STREAMS, 0, (spec->n_layers + 1) * spec->d_model});
    sites_add(arena, &sites, (Site){"logits", SITE_LOGITS, 0, spec->d_vocab_out});
    return sites;
}

bool sites_choose(Arena *arena, const Model *model, const char *list, Sites *sites, Error *err) {
    *sites = list ? (Sites){0} : usual_sites(arena, &model->spec);
    Sites all = all_sites(arena, model);
    if (!arena_ok(arena, err)) return false;
    for (Phrase word; list && next_word(&list, &word);) {
        size_t before = sites->count;
        Nearest nearest = {.word = word.text};
        for (const Site *site = all.items; site < all.items + all.count; site++) {
            nearest_offer(&nearest, site->name);
            if (strcasecmp(word.text, site->name) == 0 ||
                (site->kind == SITE_HEAD && strcasecmp(word.text, "heads") == 0))
                sites_add(arena, sites, *site);
        }
        if (!arena_ok(arena, err)) return false;
        if (sites->count == before)
            return bad_input(
                err,
                "the model has no %s to read; name a hook such as "
                "blocks.0.hook_resid_pre, a head such as L0H0, heads, streams or logits%s",
                word.text, nearest_hint(&nearest).text);
    }
    return sites->count > 0 || bad_input(err, "the list of places to read is empty");
}

void site_read(const Model *model, const Site *site, const Sequence *row, const Cache *cache,
               double *to) {
    const double *from = NULL;
    switch (site->kind) {
    case SITE_STREAM: from = cache->resids[site->index].x; break;
    case SITE_HEAD: from = cache->heads[site->index].result; break;
    case SITE_LOGITS: unembed(model, cache->final, row->length, to); return;
    case SITE_OPTIMAL: from = row->true_probs; break;
    case SITE_STREAMS:
        for (int depth = 0, width = model->spec.d_model; depth <= model->spec.n_layers; depth++)
            matrix_copy(matrix_strided(to + depth * width, row->length, width, site->width),
                        matrix_of(cache->resids[depth].x, row->length, width));
        return;
    case SITE_NORMALIZED:
        norm_linear(model, &(Norm){0}, cache->resids[site->index].x,
                    cache->resids[site->index].scale, row->length, to);
        return;
    }
    memcpy(to, from, (size_t)row->length * (size_t)site->width * sizeof *to);
}
