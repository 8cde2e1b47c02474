/* How a call into kerf ended. */
#ifndef KERF_STATUS_H
#define KERF_STATUS_H

typedef enum kr_status {
    KR_OK = 0,
    KR_BAD_USAGE = 1,     /* an option is malformed or does not fit the model */
    KR_FILE_ERROR = 2,    /* a file cannot be read or written */
    KR_INVALID_MODEL = 3, /* the model, or the data given to it, breaks its own rules */
    KR_UNSUPPORTED = 4,   /* the model is valid, but kerf or the target cannot express it */
    KR_OUT_OF_MEMORY = 5,
    KR_INTERNAL_ERROR = 6, /* a bug in kerf */
    KR_CHECK_FAILED = 7,   /* the option "check" found a difference, or could not compare */
    KR_CANCELLED = 8,      /* the caller's kr_cancel_callback said so */
} kr_status;

/* Returns nonzero to stop a call, which then fails with KR_CANCELLED. It is asked about every
 * 50 ms, and before files are replaced. It runs on the caller's thread, and must not use the job or
 * trace. To cancel from another thread or a signal handler, have it read a flag. */
typedef int kr_cancel_callback(void *argument);

#endif
