#ifndef KR_BASE_CLOCK_H
#define KR_BASE_CLOCK_H

/* Since some fixed moment. */
double kr_milliseconds(void);

#endif
