/* Requests to stop. Training answers one at the end of a step, by saving its state. */
#ifndef HEADLIGHT_RUN_SIGNALS_H
#define HEADLIGHT_RUN_SIGNALS_H

/* From now on SIGINT, SIGTERM, SIGUSR1 and (except under nohup) SIGHUP are such requests, however
 * often they come. */
void signals_catch(void);

/* The name of the signal that asked, or NULL. Safe from any thread. */
const char *signals_stop(void);

#endif
