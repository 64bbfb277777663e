"""cleanlab's side of the audit benchmark."""

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

from harness import serve


def rank_labels(features: str, labels: list[int]) -> dict[str, list[int]]:
    """Most suspect first, from five-fold logistic regression with the likeliest of several penalties."""
    inputs, given = StandardScaler().fit_transform(np.load(features)), np.array(labels)
    candidates = [
        cross_val_predict(LogisticRegression(C=c, max_iter=200), inputs, given, cv=5, method="predict_proba")
        for c in (0.001, 0.01, 0.1, 1)
    ]
    best = min(candidates, key=lambda probabilities: log_loss(given, probabilities))
    return {"order": get_label_quality_scores(given, best).argsort().tolist()}


if __name__ == "__main__":
    serve({"rank_labels": rank_labels})
