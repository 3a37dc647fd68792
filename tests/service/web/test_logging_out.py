from playwright.sync_api import expect


def test_in(guarded, page, behind_proxy):
    page.goto(behind_proxy(guarded))
    page.get_by_label("API key").fill(guarded.keys["read"])
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Log out").click()
    expect(page.locator("h1")).to_have_text("Log in")
