"""The thresholds that choose between routes to the same answer. They change only the time taken."""

#: Drawing a sample takes longer than looking at this many cells.
MAX_UNSAMPLED_CELLS = 60_000
#: A Gram matrix in single precision takes half the time, but the rows must first be converted. That
#: pays from this many columns, and from this many multiplications for a Hessian or, since a pass
#: must then win the digits back, for the normal equations.
FLOAT32_COLUMNS = 30
FLOAT32_HESSIAN_WORK = 5e6
FLOAT32_GRAM_WORK = 1e9
#: From this many classes, a product with the Hessian is limited by arithmetic, not by reading X.
FLOAT32_PRODUCT_CLASSES = 8
#: A penalised fit does without a Gram matrix beyond this many columns, if they are twice the rows.
WIDE_COLUMNS = 300

#: A softmax Hessian of so few columns and so many classes is one product, not one for each pair.
JOINT_GRAM_COLUMNS, JOINT_GRAM_CLASSES = 24, 6
#: L-BFGS remembers this many steps.
MEMORY = 20
#: A Hessian that costs no more than this many passes is taken without trying the Gram matrix first.
CHEAP_HESSIAN = 3

#: Each full pass shrinks the gap by about parameters / sampled rows.
SAMPLE_ROWS_PER_PARAMETER = 600
MIN_SAMPLE_ROWS = 2000
#: The sample is a copy, and must stay a small part of the time and the memory.
MIN_THINNING = 14
MAX_SAMPLE_BYTES = 100_000_000

#: With more parameters than this, an L1 step covers only a working set of the columns.
MAX_WITHOUT_WORKING_SET = 300
#: With more than this in the working set, its Hessian is not formed but applied by passes.
MAX_FORMED = 1500
#: Up to this many columns, least squares is cross-validated on Gram matrices alone.
GRAM_FOLD_COLUMNS = 1500

#: From this many columns on, and up to so many rows, folds are fitted side by side.
THREADED_FOLD_COLUMNS, THREADED_FOLD_ROWS = 200, 5000
#: A lasso's step on a Gram matrix is mostly Python's time, which threads cannot share, below this.
THREADED_STEP_COLUMNS = 600
#: Rows are factored for their span while that is cheaper than conjugate gradients.
ROW_SPACE_ROWS = 1500
ROW_SPACE_CELLS = 40_000_000

#: A quantile fit keeps at least this many rows near its plane.
MIN_BAND = 1500
#: The simplex method beats the interior point method up to about this many parameters, and beats
#: taking a sample first up to about this many cells.
SIMPLEX_PARAMETERS = 12
SIMPLEX_CELLS = 100_000
#: The levels' system is factored at once if that takes under CHEAP_FACTOR operations for each
#: entry of its tables (counted as FACTOR_ALLOWANCE more). After LEVEL_STEPS steps, the limit
#: is DEAR_FACTOR.
CHEAP_FACTOR, FACTOR_ALLOWANCE = 40, 100_000
LEVEL_STEPS, DEAR_FACTOR = 80, 50_000

#: Below this gap, eliminating the levels anew for each step does not pay.
REUSE_BELOW = 0.02

#: After this many steps, Huber's loss is so nearly the absolute one that it is solved as such.
HUBER_STEPS = 30
