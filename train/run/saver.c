#include "train/run/saver.h"

#include <pthread.h>
#include <string.h>

#include "common/run/task_label.h"

/* Beyond this many bytes of copies, training waits for the disk. */
enum { MOST_QUEUED = 4 << 20, JOB_OVERHEAD = 32 << 10 };

typedef enum { JOB_CHECKPOINT, JOB_MORE_METRICS, JOB_COMMIT, JOB_WHOLE_COMMIT } JobKind;

/* A job lives in its own arena. Every kind keeps its data in the fields of a Commit. */
typedef struct Job {
    Arena arena;
    struct Job *next;
    JobKind kind;
    Commit data;
    size_t bytes;
} Job;

struct Saver {
    const Setup *setup;
    const char *folder;
    pthread_t thread;
    pthread_mutex_t mutex; /* guards what follows */
    pthread_cond_t changed;
    Job *first, *last; /* a job stays in the queue until it is done */
    size_t queued;
    bool closing, failed;
    Error error;
};

bool save_weights(const Setup *setup, const char *path, int64_t step, const float *weights,
                  Error *err) {
    Arena scratch = {0};
    const Task *task = setup->task;
    const Setup *in_force = setup_at(setup, step);
    CheckpointLabels labels = {step, task_label(&scratch, in_force->task), task->token_names,
                               task->output_names};
    bool ok =
        arena_ok(&scratch, err) && checkpoint_write(path, &in_force->layout, weights, &labels, err);
    arena_free(&scratch);
    return ok;
}

static bool do_job(const Saver *saver, Job *job, Error *err) {
    const Commit *data = &job->data;
    const char *metrics = path_join(&job->arena, saver->folder, RUN_METRICS);
    const char *weights = job->kind == JOB_CHECKPOINT
                              ? run_checkpoint_path(&job->arena, saver->folder, data->state.step)
                              : path_join(&job->arena, saver->folder, RUN_MODEL);
    if (!arena_ok(&job->arena, err)) return false;
    if (job->kind == JOB_MORE_METRICS)
        return file_append(metrics, data->metrics.data, data->metrics.size, err);
    if (job->kind == JOB_WHOLE_COMMIT &&
        !file_publish(metrics, data->metrics.data, data->metrics.size, err))
        return false;
    return save_weights(saver->setup, weights, data->state.step, data->arrays[COMMIT_WEIGHTS],
                        err) &&
           (job->kind == JOB_CHECKPOINT || commit_write(saver->folder, data, err));
}

static void free_job(Job *job) {
    Arena arena = job->arena;
    arena_free(&arena);
}

static void *saver_main(void *argument) {
    Saver *saver = argument;
    Error err;
    bool ok = true;
    pthread_mutex_lock(&saver->mutex);
    for (;;) {
        while (!saver->first && !saver->closing) pthread_cond_wait(&saver->changed, &saver->mutex);
        Job *job = saver->first;
        if (!job) break;
        pthread_mutex_unlock(&saver->mutex);
        ok = ok && do_job(saver, job, &err);
        pthread_mutex_lock(&saver->mutex);
        if (!ok) saver->error = err;
        saver->failed = !ok;
        saver->first = job->next;
        saver->queued -= job->bytes;
        free_job(job);
        pthread_cond_broadcast(&saver->changed);
    }
    pthread_mutex_unlock(&saver->mutex);
    return NULL;
}

Saver *saver_start(Arena *arena, const Setup *setup, const char *folder, Error *err) {
    Saver *saver = arena_new(arena, Saver, 1);
    if (!arena_ok(arena, err)) return NULL;
    saver->setup = setup;
    saver->folder = folder;
    int failure = pthread_mutex_init(&saver->mutex, NULL);
    if (!failure) failure = pthread_cond_init(&saver->changed, NULL);
    if (!failure) failure = pthread_create(&saver->thread, NULL, saver_main, saver);
    if (!failure) return saver;
    run_failed(err, "cannot start a thread: %s", strerror(failure));
    return NULL;
}

/* Waits until the queue is empty or has room for `bytes` more. */
static bool wait_for_room(Saver *saver, size_t bytes, Error *err) {
    pthread_mutex_lock(&saver->mutex);
    while (saver->first && size_add(saver->queued, bytes) > MOST_QUEUED)
        pthread_cond_wait(&saver->changed, &saver->mutex);
    bool ok = !saver->failed;
    if (!ok) *err = saver->error;
    pthread_mutex_unlock(&saver->mutex);
    return ok;
}

static bool enqueue(Saver *saver, JobKind kind, const Commit *data, Error *err) {
    size_t array_bytes = saver->setup->layout.n_params * sizeof(float);
    size_t bytes = JOB_OVERHEAD + data->metrics.size;
    for (int i = 0; i < N_COMMIT_ARRAYS; i++) bytes += data->arrays[i] ? array_bytes : 0;
    if (!wait_for_room(saver, bytes, err)) return false;

    Arena arena = {0};
    Commit copy = *data;
    copy.metrics.data = arena_copy(&arena, data->metrics.data, data->metrics.size);
    for (int i = 0; i < N_COMMIT_ARRAYS; i++)
        if (data->arrays[i]) copy.arrays[i] = arena_copy(&arena, data->arrays[i], array_bytes);
    Job *job = arena_new(&arena, Job, 1);
    if (!job) {
        arena_free(&arena);
        return out_of_memory(err);
    }
    *job = (Job){arena, NULL, kind, copy, bytes};

    pthread_mutex_lock(&saver->mutex);
    *(saver->first ? &saver->last->next : &saver->first) = job;
    saver->last = job;
    saver->queued += bytes;
    pthread_cond_broadcast(&saver->changed);
    pthread_mutex_unlock(&saver->mutex);
    return true;
}

bool save_checkpoint(Saver *saver, int64_t step, const float *weights, Error *err) {
    Commit data = {.state.step = step, .arrays[COMMIT_WEIGHTS] = weights};
    return enqueue(saver, JOB_CHECKPOINT, &data, err);
}

bool save_more_metrics(Saver *saver, Bytes rows, Error *err) {
    return enqueue(saver, JOB_MORE_METRICS, &(Commit){.metrics = rows}, err);
}

bool save_commit(Saver *saver, const Commit *commit, bool whole_metrics, Error *err) {
    return enqueue(saver, whole_metrics ? JOB_WHOLE_COMMIT : JOB_COMMIT, commit, err);
}

bool saver_wait(Saver *saver, Error *err) {
    return wait_for_room(saver, SIZE_MAX, err);
}

void saver_finish(Saver *saver) {
    if (!saver) return;
    pthread_mutex_lock(&saver->mutex);
    saver->closing = true;
    pthread_cond_broadcast(&saver->changed);
    pthread_mutex_unlock(&saver->mutex);
    pthread_join(saver->thread, NULL);
    pthread_cond_destroy(&saver->changed);
    pthread_mutex_destroy(&saver->mutex);
}
