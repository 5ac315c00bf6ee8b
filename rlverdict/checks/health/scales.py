"""The thresholds that the judging of curves rests on. tests/test_scales.py fails if one of them moves."""

# Whether something is real.
REAL = 6.0  # times a curve's own wander: a sound one does not fall so far from its best stretch
EVIDENT = 3.0  # the same for a gain, which is looked for in one place only
HORIZON = 0.1  # of the run: over this a curve's moves count as its wander, and beyond it as its trend
CHANCE = 1e-3  # below this, a stretch of equal values is no luck
FEWEST = 3  # points that make a level; one or two are a spike
LONG = 100  # steps, in which a sound run shows that it learns

# How large it is.
MUCH = 1 / 3  # of a curve's range; less is a sag
HALF = 0.5  # of a score: with so much lost, the checkpoint is another model
MOST = 0.8  # of the samples or the steps
NEARLY_ALL = 0.95
DOUBLE = 2.0  # a gap at twice its limit, or a length at twice its old one, is no matter of degree
ORDER = 10.0  # a sound gradient stays within one order of magnitude, and two are an explosion

# What the quantities themselves allow.
ZERO = 1e-6  # a gradient norm or a KL below this moves no weight in 32 bits
FULL_MARKS = 0.98  # graders give 1 or more for a right answer, and a few samples always miss
RANDOM_WORDS = 3.0  # nats a token: the model draws from twenty words at random
FAR = 1.0  # nats a token from the reference, at which its words are a third as likely
FEW_TOKENS = 5.0  # no answer with any reasoning is so short
BIASED = 0.03  # an importance ratio has the mean 1; sound ones are within a hundredth of that
