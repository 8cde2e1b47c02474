/* Short names for sets of dtypes, for the tables that say what kernels take. */
#ifndef KR_TARGETS_LITERT_DTYPES_H
#define KR_TARGETS_LITERT_DTYPES_H

#define F32 KR_ONLY(KR_F32)
#define I8 KR_ONLY(KR_I8)
#define U8 KR_ONLY(KR_U8)
#define I16 KR_ONLY(KR_I16)
#define I32 KR_ONLY(KR_I32)
#define I64 KR_ONLY(KR_I64)
#define BOOL KR_ONLY(KR_BOOL)
#define BYTES (I8 | U8)

#endif
