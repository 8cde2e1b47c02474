/* The linker's --wrap sends calls of a function to __wrap_NAME, and __real_NAME to the function. */
#ifndef KR_FAULTS_WRAP_H
#define KR_FAULTS_WRAP_H

#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

#endif
