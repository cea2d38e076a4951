import pytest

from reflexio_langgraph.text.secrets import mask_secrets

TAIL = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"


@pytest.mark.parametrize(
    "text",
    [
        f"use sk-ant-api03-{TAIL} from now on",
        f"ghp_{TAIL}",
        f"AIza{TAIL}",
        f"Authorization: Bearer {TAIL}",
        f"postgresql://app:{TAIL}@db/prod",
        f'{{"api_key": "{TAIL}"}}',
        f"export SERVICE_TOKEN={TAIL}",
        f"my password is {TAIL}",
        f"the key is {TAIL}",
        f"**Password:** {TAIL}",
        f"<password>{TAIL}</password>",
        f"'password' => '{TAIL}'",
        f"Server=db;Pwd={TAIL};",
        f"https://h.example/x?token={TAIL}",
        f"mysql -u root -p{TAIL} shop",
        f"curl -u ann:{TAIL} localhost",
        f"-----BEGIN RSA PRIVATE KEY-----\n{TAIL}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_credential_is_masked_once(text):
    masked = mask_secrets(text)
    assert TAIL[:8] not in masked
    assert masked.count("[secret]") == 1
    assert mask_secrets(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "I forgot my password again",
        "the password reset page needs German too",
        "use scikit-learn, not sk-learn-compatible-wrappers",
        "max_tokens=100000 is too many",
        "the primary key is customer_id",
        "see https://example.com:8443/a@b",
        "Basic economy cannot be changed",
        "the index is pk_order_items_2024_q1",
        "If they forgot their password: direct them to the reset page",
        "password = os.environ['DB_PASSWORD']",
        "my password is expired",
        "order 4111111111111112 is late",
        "never take a birthday as the password",
        "pin it to 4.17.21",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("card 4111 1111 1111 1111, thanks", "card [secret], thanks"),
        ("use Oslo481! as the password", "use [secret] as the password"),
        ("my one-time code is 482193", "my one-time code is [secret]"),
        ("my PIN is 4821", "my PIN is [secret]"),
        ("my password is swordfish.", "my password is [secret]."),
    ],
)
def test_what_people_type_in_prose_is_masked(text, masked):
    assert mask_secrets(text) == masked
