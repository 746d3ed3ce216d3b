"""What simulations (dal_runs) and labelling (dal_label) both need. It imports neither.

files/, vectors, study    from a person's files to a corpus with its word vectors
settings, own_code        what a model is trained with, which may be the user's own functions
devices                   where it is trained, with advice if a GPU cannot be used
method, model/            the learner and the selection, with what a person's own texts need
rounds, classifier        the loop with any oracle, and the trained model, which `storing` saves
former                    opens the models of earlier formats
"""
