/* What the two programs offer, as text that one build writes and a later one is held to.
 *
 *     json headlight-analyze eval run --json         a probe: how to read it, then a shell command
 *       exit: 0                                      its facts: a subject, then words
 *       json: loss=number worst[]=object
 *       json.worst[]: row=number token=string
 *
 * Each word is a promise of its own, so neither order nor additions matter. A word without `=`
 * promises only the name. inputs/probes.txt lists the ways of reading. */
#ifndef HEADLIGHT_TESTS_INTERFACE_H
#define HEADLIGHT_TESTS_INTERFACE_H

/* Runs the probes in order, in a fresh copy of inputs/ and with the programs in the folder `bin`.
 * Returns them with their facts. */
const char *interface_record(const char *bin, const char *probes);

/* Runs a record's probes likewise. Returns the facts that no longer hold, under their probes, or
 * "". */
const char *interface_losses(const char *bin, const char *record);

#endif
