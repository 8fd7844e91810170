/* The types that Parquet's specification gives to the fields which dredge interprets. */
#include "parquet/format.h"

const thrift_shape file_metadata_shape = {
    [FILE_VERSION] = THRIFT_I32,        [FILE_SCHEMA] = THRIFT_LIST,
    [FILE_ROWS] = THRIFT_I64,           [FILE_ROW_GROUPS] = THRIFT_LIST,
    [FILE_KEY_VALUES] = THRIFT_LIST,    [FILE_CREATED_BY] = THRIFT_BINARY,
    [FILE_COLUMN_ORDERS] = THRIFT_LIST, [FILE_ENCRYPTION] = THRIFT_STRUCT,
    [FILE_SIGNING_KEY] = THRIFT_BINARY,
};

const thrift_shape schema_element_shape = {
    [ELEMENT_TYPE] = THRIFT_I32,
    [ELEMENT_REPETITION] = THRIFT_I32,
    [ELEMENT_NAME] = THRIFT_BINARY,
    [ELEMENT_CHILDREN] = THRIFT_I32,
    [ELEMENT_CONVERTED_TYPE] = THRIFT_I32,
    [ELEMENT_FIELD_ID] = THRIFT_I32,
    [ELEMENT_SCALE] = THRIFT_I32,
    [ELEMENT_PRECISION] = THRIFT_I32,
    [ELEMENT_LOGICAL_TYPE] = THRIFT_STRUCT,
};

const thrift_shape logical_type_shape = {[LOGICAL_VARIANT] = THRIFT_STRUCT};

const thrift_shape row_group_shape = {
    [GROUP_COLUMNS] = THRIFT_LIST, [GROUP_PLAIN_BYTES] = THRIFT_I64,
    [GROUP_ROWS] = THRIFT_I64,     [GROUP_SORTING] = THRIFT_LIST,
    [GROUP_OFFSET] = THRIFT_I64,   [GROUP_STORED_BYTES] = THRIFT_I64,
    [GROUP_ORDINAL] = THRIFT_I16,
};

const thrift_shape column_chunk_shape = {
    [CHUNK_FILE_PATH] = THRIFT_BINARY,          [CHUNK_FILE_OFFSET] = THRIFT_I64,
    [CHUNK_METADATA] = THRIFT_STRUCT,           [CHUNK_OFFSET_INDEX_AT] = THRIFT_I64,
    [CHUNK_OFFSET_INDEX_BYTES] = THRIFT_I32,    [CHUNK_COLUMN_INDEX_AT] = THRIFT_I64,
    [CHUNK_COLUMN_INDEX_BYTES] = THRIFT_I32,    [CHUNK_CRYPTO] = THRIFT_STRUCT,
    [CHUNK_ENCRYPTED_METADATA] = THRIFT_BINARY,
};

const thrift_shape column_metadata_shape = {
    [COLUMN_CODEC] = THRIFT_I32,
    [COLUMN_VALUES] = THRIFT_I64,
    [COLUMN_PLAIN_BYTES] = THRIFT_I64,
    [COLUMN_STORED_BYTES] = THRIFT_I64,
    [COLUMN_DATA_PAGE_AT] = THRIFT_I64,
    [COLUMN_INDEX_PAGE_AT] = THRIFT_I64,
    [COLUMN_DICTIONARY_PAGE_AT] = THRIFT_I64,
    [COLUMN_BLOOM_FILTER_AT] = THRIFT_I64,
    [COLUMN_BLOOM_FILTER_BYTES] = THRIFT_I32,
};

const thrift_shape page_header_shape = {
    [PAGE_TYPE] = THRIFT_I32,
    [PAGE_PLAIN_BYTES] = THRIFT_I32,
    [PAGE_STORED_BYTES] = THRIFT_I32,
    [PAGE_CRC] = THRIFT_I32,
    [PAGE_DATA_HEADER] = THRIFT_STRUCT,
    [PAGE_DICTIONARY_HEADER] = THRIFT_STRUCT,
    [PAGE_DATA_HEADER_V2] = THRIFT_STRUCT,
};

const thrift_shape key_value_shape = {[KEY_VALUE_KEY] = THRIFT_BINARY};
const thrift_shape sorting_column_shape = {[SORTING_COLUMN] = THRIFT_I32};
const thrift_shape offset_index_shape = {[OFFSET_INDEX_PAGES] = THRIFT_LIST};
const thrift_shape page_location_shape = {[PAGE_LOCATION_AT] = THRIFT_I64};
