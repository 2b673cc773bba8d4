"""Models of scikit-learn, XGBoost and LightGBM, trained on seeded data."""
import functools

import lightgbm
import numpy
import onnx
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble, linear_model, pipeline, preprocessing, svm

X, Y = datasets.make_classification(4000, 30, n_informative=15, n_classes=3, random_state=1)
X = X.astype(numpy.float32)
INPUTS = [("x", FloatTensorType([None, X.shape[1]]))]


def from_sklearn(model):
    return skl2onnx.to_onnx(model.fit(X, Y), X[:1], options={"zipmap": False}, target_opset=17)


MODELS = {
    "random-forest": lambda: from_sklearn(ensemble.RandomForestClassifier(100, random_state=1)),
    "xgboost": lambda: onnxmltools.convert_xgboost(xgboost.XGBClassifier().fit(X, Y), initial_types=INPUTS),
    "lightgbm": lambda: onnxmltools.convert_lightgbm(lightgbm.LGBMRegressor(n_estimators=300, verbose=-1).fit(X, Y), initial_types=INPUTS),
    "logistic": lambda: from_sklearn(pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())),
    "svm": lambda: from_sklearn(svm.SVC(probability=True, random_state=1)),
}


@functools.cache
def trained(name):
    return MODELS[name]()


def case(name, rows):
    def write(path):
        onnx.save(trained(name), path)
        return [X[:rows] + numpy.random.randn(rows, X.shape[1]).astype(numpy.float32)]

    return write


CASES = {f"{name}-{rows}": case(name, rows) for name in MODELS for rows in (1, 1000)}
