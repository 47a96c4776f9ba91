"""Standardize the features over all agents, and add the intercept."""

import numpy as np
lazy from scipy import sparse

from lugt_mpi.base.arrays import Array, Matrix, is_sparse
from lugt_mpi.network import Group


def standardization(features: Matrix, all_rows: int, group: Group) -> tuple[Array, Array]:
    """The shift and scale of each feature, over all agents. Sparse features are not shifted, to stay sparse."""
    mean = np.asarray(features.sum(axis=0), dtype=float) / all_rows
    group.sum(mean)
    if is_sparse(features):
        width = features.shape[1]
        zeros = features.shape[0] - np.bincount(features.indices, minlength=width)
        squares = np.bincount(features.indices, (features.data - mean[features.indices]) ** 2, width) + zeros * mean**2
    else:
        squares = ((features - mean) ** 2).sum(axis=0)
    group.sum(squares)
    deviation = np.sqrt(squares / all_rows)
    constant = deviation <= 1e-13 * np.abs(mean)
    return 0 * mean if is_sparse(features) else mean, np.where(constant, 1.0, deviation)


def largest_offset(features: Matrix, all_rows: int, group: Group) -> float:
    """The largest mean of a column that varies, in standard deviations. Sparse ones cannot be centred."""
    if is_sparse(features):
        return 0.0
    moments = np.array([features.sum(axis=0), np.einsum("ij,ij->j", features, features)]) / all_rows
    ends = np.array([features.max(axis=0, initial=-np.inf), -features.min(axis=0, initial=np.inf)])
    group.sum(moments)
    group.maximum(ends)
    means, squares = moments[:, ends[0] > -ends[1]]
    variances = np.maximum(squares - means**2, np.finfo(float).eps * squares)
    return float(np.nan_to_num(np.abs(means) / np.sqrt(variances)).max(initial=0))


def transform(features: Matrix, standard: tuple[Array, Array] | None, intercept: bool) -> Matrix:
    ones = np.ones((features.shape[0], 1))
    if not is_sparse(features):
        features = (features - standard[0]) / standard[1] if standard else features
        return np.hstack([features, ones]) if intercept else features
    if standard:
        scaled = features.data / standard[1][features.indices]
        features = sparse.csr_array((scaled, features.indices, features.indptr), shape=features.shape)
    return sparse.hstack([features, sparse.csr_array(ones)], format="csr") if intercept else features
