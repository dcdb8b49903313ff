"""Why a model gave its answer: which parts of the picture it rests on."""
