/* The numbers that Parquet's specification (parquet.thrift) gives to fields and values. */
#ifndef DREDGE_PARQUET_FORMAT_H
#define DREDGE_PARQUET_FORMAT_H

#include "parquet/thrift.h"

#define PARQUET_MAGIC "PAR1"
#define PARQUET_ENCRYPTED_MAGIC "PARE"

enum {
    MAGIC_BYTES = 4,
    TRAILER_BYTES = 8, /* the footer's length, and the magic again */
};

enum file_metadata_field {
    FILE_VERSION = 1,
    FILE_SCHEMA,
    FILE_ROWS,
    FILE_ROW_GROUPS,
    FILE_KEY_VALUES,
    FILE_CREATED_BY,
    FILE_COLUMN_ORDERS,
    FILE_ENCRYPTION,
    FILE_SIGNING_KEY,
};

enum schema_element_field {
    ELEMENT_TYPE = 1,
    ELEMENT_TYPE_LENGTH,
    ELEMENT_REPETITION,
    ELEMENT_NAME,
    ELEMENT_CHILDREN,
    ELEMENT_CONVERTED_TYPE,
    ELEMENT_SCALE,
    ELEMENT_PRECISION,
    ELEMENT_FIELD_ID,
    ELEMENT_LOGICAL_TYPE,
};

enum row_group_field {
    GROUP_COLUMNS = 1,
    GROUP_PLAIN_BYTES,
    GROUP_ROWS,
    GROUP_SORTING,
    GROUP_OFFSET,
    GROUP_STORED_BYTES,
    GROUP_ORDINAL,
};

enum column_chunk_field {
    CHUNK_FILE_PATH = 1,
    CHUNK_FILE_OFFSET,
    CHUNK_METADATA,
    CHUNK_OFFSET_INDEX_AT,
    CHUNK_OFFSET_INDEX_BYTES,
    CHUNK_COLUMN_INDEX_AT,
    CHUNK_COLUMN_INDEX_BYTES,
    CHUNK_CRYPTO,
    CHUNK_ENCRYPTED_METADATA,
};

enum column_metadata_field {
    COLUMN_TYPE = 1,
    COLUMN_ENCODINGS,
    COLUMN_PATH,
    COLUMN_CODEC,
    COLUMN_VALUES,
    COLUMN_PLAIN_BYTES,
    COLUMN_STORED_BYTES,
    COLUMN_KEY_VALUES,
    COLUMN_DATA_PAGE_AT,
    COLUMN_INDEX_PAGE_AT,
    COLUMN_DICTIONARY_PAGE_AT,
    COLUMN_STATISTICS,
    COLUMN_ENCODING_STATISTICS,
    COLUMN_BLOOM_FILTER_AT,
    COLUMN_BLOOM_FILTER_BYTES,
};

enum statistics_field {
    STATISTICS_OLD_MAX = 1,
    STATISTICS_OLD_MIN,
    STATISTICS_NULLS,
    STATISTICS_DISTINCT,
    STATISTICS_MAX,
    STATISTICS_MIN,
    STATISTICS_MAX_IS_EXACT,
    STATISTICS_MIN_IS_EXACT,
};

enum page_header_field {
    PAGE_TYPE = 1,
    PAGE_PLAIN_BYTES,
    PAGE_STORED_BYTES,
    PAGE_CRC,
    PAGE_DATA_HEADER,
    PAGE_INDEX_HEADER,
    PAGE_DICTIONARY_HEADER,
    PAGE_DATA_HEADER_V2,
};

/* A dictionary page's header has the first two. */
enum data_page_header_field {
    HEADER_VALUES = 1,
    HEADER_ENCODING,
    HEADER_DEFINITION_ENCODING,
    HEADER_REPETITION_ENCODING,
};

/* Fields of the small structs and unions. */
enum {
    HEADER_V2_ENCODING = 4,
    KEY_VALUE_KEY = 1,
    SORTING_COLUMN = 1,
    OFFSET_INDEX_PAGES = 1,
    PAGE_LOCATION_AT = 1,
    ORDER_BY_TYPE = 1,
    LOGICAL_VARIANT = 16,
    CRYPTO_ALGORITHM = 1,
    ALGORITHM_GCM = 1,
    GCM_AAD_PREFIX = 1,
    GCM_AAD_UNIQUE = 2,
};

extern const thrift_shape file_metadata_shape, schema_element_shape, logical_type_shape,
    row_group_shape, column_chunk_shape, column_metadata_shape, page_header_shape, key_value_shape,
    sorting_column_shape, offset_index_shape, page_location_shape;

/* Values. */
enum {
    PHYSICAL_INT64 = 2,
    REPETITION_OPTIONAL = 1,
    REPETITION_REPEATED = 2,
    CONVERTED_MAP = 1,
    CONVERTED_MAP_KEY_VALUE = 2,
    CONVERTED_LIST = 3,
    CONVERTED_INT_64 = 18,
    CODEC_NONE = 0,
    ENCODING_PLAIN = 0,
    ENCODING_OLD_DICTIONARY = 2,
    ENCODING_RLE = 3,
    ENCODING_DELTA = 5,
    ENCODING_DICTIONARY = 8,
    DATA_PAGE = 0,
    INDEX_PAGE = 1,
    DICTIONARY_PAGE = 2,
    DATA_PAGE_V2 = 3,
    MODULE_FOOTER = 0,
};

#endif
