"""The thresholds for how rows are cut up and multiplied. They change only the time taken."""

# The length of a block

#: A block stays in the processor's cache between the two products of a pass.
BLOCK_BYTES = 3_500_000
#: A GPU instead needs blocks large enough to hide the cost of launching each operation.
GPU_BLOCK_BYTES = 1 << 30
#: With fewer rows than this, in all or for each column, adding up the results of dense blocks
#: costs more than making them.
MIN_BLOCK_ROWS = 512
MIN_ROWS_PER_COLUMN = 2.5
#: A call of SciPy costs more than one of NumPy, so a sparse block is this many times as large.
SPARSE_BLOCK_FACTOR = 8
#: Its gradient is a dense row, beside which the block must be large: so many bytes a column.
SPARSE_BYTES_PER_COLUMN = 400
#: Up to this many columns, a block of level codes must also outweigh its Gram matrix.
MAX_GRAM_COLUMNS = 4096

# Preparing blocks

#: Data up to this size is prepared once and kept. Larger data is prepared anew, a block at a time.
SMALL_BYTES = 48_000_000
#: Beyond that size, scores are cached only if X has at least this many columns for each.
COLUMNS_PER_CACHED_OUTPUT = 32
#: More targets than this are shared out among the threads.
MAX_WHOLE_TARGETS = 50_000
#: Below so many multiplications for a Gram matrix, BLAS starts no second thread.
MIN_THREADED_BLAS_WORK = 100_000

# Dense and sparse products

#: More rows than this are taken from a column-major array one column at a time.
MAX_INDEXED_ROWS = 1000
#: From this many columns on, a product skips those without a coefficient, if there are over so
#: many columns for each one that has a coefficient.
MIN_SKIPPED_WIDTH = 4096
COLUMNS_PER_USED_COLUMN = 30
#: A sparse block with more of its cells filled than this has a far quicker Gram matrix when dense,
#: and takes under three times the room.
MAX_SPARSE_DENSITY = 0.25
#: Up to this many multiplications, a dense product does not repay loading a compiled loop.
MAX_UNCOMPILED_WORK = 3e7

# Level codes

#: Two factors are crossed in a dense table up to this many cells.
MAX_TABLE_CELLS = 500_000
#: Up to this many factors are crossed pair by pair, a call for each.
MAX_CROSSED_FACTORS = 40
#: Factors share one code while there are this many rows for each combination of their levels.
ROWS_PER_COMBINATION = 4
#: With more outputs than this, and fewer columns for each factor than that, a dense product is
#: quicker than looking up each level's coefficients.
MAX_LOOKED_UP_OUTPUTS = 40
MIN_LOOKED_UP_COLUMNS = 4

# Dask

#: How many results one task adds up.
FAN_IN = 16
