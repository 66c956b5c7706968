"""The thresholds that choose between routes to the same answer. They change only the time taken."""

# Samples

#: Drawing a sample takes longer than looking at this many cells.
MAX_UNSAMPLED_CELLS = 60_000
#: Each full pass shrinks the gap by about parameters / sampled rows.
SAMPLE_ROWS_PER_PARAMETER = 600
#: With fewer rows, in all or for each parameter, a sample's Hessian is too poor a guide.
MIN_SAMPLE_ROWS = 2000
MIN_SAMPLE_ROWS_PER_PARAMETER = 20
#: A sample that takes more steps than this is too unlike an easy problem to serve.
MAX_SAMPLE_STEPS = 25
#: The sample is a copy, and must stay a small part of the time and the memory.
MIN_THINNING = 14
MAX_SAMPLE_BYTES = 100_000_000

# Single precision

#: A Gram matrix in single precision takes half the time, but the rows must first be converted. That
#: pays from this many columns, and from this many multiplications for a Hessian or, since a pass
#: must then win the digits back, for the normal equations.
FLOAT32_COLUMNS = 30
FLOAT32_HESSIAN_WORK = 5e6
FLOAT32_GRAM_WORK = 1e9
#: With this many rows a column, a sample first shows whether single precision has digits enough.
FLOAT32_TRIAL_ROWS_PER_COLUMN = 200
#: From this many classes, a product with the Hessian is limited by arithmetic, not by reading X.
FLOAT32_PRODUCT_CLASSES = 8

# Dense matrices

#: Up to this size, one call of NumPy on a bordered matrix gives an inverse Cholesky factor fastest.
MAX_BORDERED_SIZE = 110
#: From this size, SciPy's LAPACK repays its import. Between the two, panels of so many columns.
MIN_LAPACK_SIZE = 250
PANEL_COLUMNS = 64
#: Up to this many columns, a Gram matrix is made even where a fit could do without.
CHEAP_GRAM_COLUMNS = 1000
#: A penalised fit does without a Gram matrix beyond this many columns, if they are twice the rows.
WIDE_COLUMNS = 300
#: A softmax Hessian of so few columns and so many classes is one product, not one for each pair.
JOINT_GRAM_COLUMNS = 24
JOINT_GRAM_CLASSES = 6
#: That product takes this many rows at a time, which keeps it in the cache.
JOINT_GRAM_ROWS = 2000
#: A product with a factor is made in runs of about this many cells.
DENSE_RUN_CELLS = 1_000_000
#: Rows are projected at least so many at a time, and on a GPU so many times more.
MIN_PROJECTED_ROWS = 256
GPU_RUN_FACTOR = 64

# Newton's method

#: L-BFGS remembers this many steps.
MEMORY = 20
#: A Hessian that costs no more than this many passes is taken without trying the Gram matrix first.
CHEAP_HESSIAN = 3
#: Where a Hessian costs more passes than this, a further trial along the step is cheaper.
DEAR_HESSIAN = 1.5
#: After this many steps, Huber's loss is so nearly the absolute one that it is solved as such.
HUBER_STEPS = 30

# Eliminated levels

#: The levels' system is factored at once if that takes under CHEAP_FACTOR operations for each
#: entry of its tables, counted as FACTOR_ALLOWANCE more.
CHEAP_FACTOR = 40
FACTOR_ALLOWANCE = 100_000
#: Up to this many levels beside the largest column's, that factor is a dense one.
MAX_DENSE_LEVELS = 100
#: After this many steps of conjugate gradients, the limit is DEAR_FACTOR.
LEVEL_STEPS = 80
DEAR_FACTOR = 50_000
#: So many links for each level of the smaller column are tried first, to show that all are joined.
TRIAL_LINKS_PER_LEVEL = 20
#: Small connected sets of levels are factored together, about this many levels at a time.
PACKED_LEVELS = 100
#: Below this gap, eliminating the levels anew for each step does not pay.
REUSE_BELOW = 0.02

# L1 penalties

#: With more parameters than this, an L1 step covers only a working set of the columns.
MAX_WITHOUT_WORKING_SET = 300
#: A working set may always grow by this many columns.
MIN_WORKING_SET_GROWTH = 50
#: The most steps on one working set, before all the columns are looked at again.
WORKING_SET_STEPS = 6
#: With more than this in the working set, its Hessian is not formed but applied by passes.
MAX_FORMED = 1500
#: Up to this many zeros are freed at once, or as many as are free already.
MAX_ENTERING = 10
#: A sample's Hessian is given up when a step shrinks the gap by less than this factor.
MIN_SAMPLED_PROGRESS = 10
#: Soft thresholding guesses the signs only below this eigenvalue. Beyond it many columns move as
#: one, and short steps spread a coefficient over all of them.
MAX_THRESHOLDING_EIGENVALUE = 15
#: Further steps of it cost more than the solves that they save.
MAX_THRESHOLDING_STEPS = 100

# Cross-validation

#: Up to this many columns, least squares is cross-validated on Gram matrices alone.
GRAM_FOLD_COLUMNS = 1500
#: From this many columns on, and up to so many rows, folds are fitted side by side.
THREADED_FOLD_COLUMNS = 200
THREADED_FOLD_ROWS = 5000
#: A lasso's step on a Gram matrix is mostly Python's time, which threads cannot share, below this.
THREADED_STEP_COLUMNS = 600

# Ridge fits with more columns than rows

#: Rows are factored for their span while that is cheaper than conjugate gradients.
ROW_SPACE_ROWS = 1500
ROW_SPACE_CELLS = 40_000_000

# Quantiles

#: A quantile fit keeps at least this many rows near its plane.
MIN_BAND = 1500
#: A band's width is judged from at most so many rows.
MAX_WIDTH_ROWS = 100_000
#: The simplex method beats the interior point method up to about this many parameters, and beats
#: taking a sample first up to about this many cells.
SIMPLEX_PARAMETERS = 12
SIMPLEX_CELLS = 100_000
#: A pivot seldom crosses more rows than this, so the others are not sorted.
NEAREST_ROWS = 100
